// Regions for allocprof. Compile this file with your program, and link with -lallocprof.
// Names are StaticStrings because passing a String to C may allocate, inside the region.

@_silgen_name("allocprof_begin_id")
private func beginOnThread(_ name: UnsafePointer<UInt8>, _ id: UInt64)
@_silgen_name("allocprof_end_id")
private func endOnThread(_ name: UnsafePointer<UInt8>, _ id: UInt64)
@_silgen_name("allocprof_begin_process")
private func beginInProcess(_ name: UnsafePointer<UInt8>, _ id: UInt64)
@_silgen_name("allocprof_end_process")
private func endInProcess(_ name: UnsafePointer<UInt8>, _ id: UInt64)

/// An end closes the latest open begin with its name and id.
public enum Allocprof {
    /// Begins a region that covers this thread. It must not span an `await`.
    public static func begin(_ name: StaticString, id: UInt64 = 0) {
        beginOnThread(name.utf8Start, id)
    }

    public static func end(_ name: StaticString, id: UInt64 = 0) {
        endOnThread(name.utf8Start, id)
    }

    /// Begins a region that covers every thread, and that any thread may end.
    public static func beginProcess(_ name: StaticString, id: UInt64 = 0) {
        beginInProcess(name.utf8Start, id)
    }

    public static func endProcess(_ name: StaticString, id: UInt64 = 0) {
        endInProcess(name.utf8Start, id)
    }
}

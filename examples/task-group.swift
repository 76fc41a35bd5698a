// A task group inside a marked region. Tasks hop between threads, so it covers the process.
//
//     task-group [TASKS]
import Glibc

func sum(tasks: Int) async -> Int {
    await withTaskGroup(of: Int.self) { group in
        for number in 0..<tasks {
            group.addTask { number }
        }
        return await group.reduce(0, +)
    }
}

@main
struct TaskGroupExample {
    static func main() async {
        let tasks = CommandLine.arguments.dropFirst().first.flatMap { Int($0) } ?? 789
        for _ in 0..<20 {
            Allocprof.beginProcess("task group")
            let total = await sum(tasks: tasks)
            // A worker releases its task just after waking us; let that fall inside the region.
            usleep(20_000)
            Allocprof.endProcess("task group")
            precondition(total == tasks * (tasks - 1) / 2)
        }
    }
}

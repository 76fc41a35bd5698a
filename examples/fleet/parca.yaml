# Parca: whole stacks. Of the profiles that it asks a Go program for, only memory exists here.
object_storage:
  bucket:
    type: FILESYSTEM
    config:
      directory: ./data

scrape_configs:
  - job_name: allocprof
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:7117"]
    profiling_config:
      pprof_config:
        memory: {enabled: true, path: /debug/pprof/allocs}
        # Leave this out if allocprof runs without --pages.
        resident:
          enabled: true
          path: /debug/pprof/resident
          keep_sample_type: [{type: resident_bytes, unit: bytes}]
        block: {enabled: false}
        goroutine: {enabled: false}
        mutex: {enabled: false}
        process_cpu: {enabled: false}

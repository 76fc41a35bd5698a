# Prometheus: the totals, top rows, resident memory and garbage collections of each machine.
scrape_configs:
  - job_name: allocprof
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:7117"]

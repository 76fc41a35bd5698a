# Prometheus: the totals and the top rows of each machine.
scrape_configs:
  - job_name: allocprof
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:7117"]

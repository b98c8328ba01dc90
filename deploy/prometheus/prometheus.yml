global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  # One target for each daemon, at its `http` address. The alerts expect this job name.
  - job_name: filterd
    static_configs:
      - targets: ["127.0.0.1:8025"]

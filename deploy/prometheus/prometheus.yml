global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  # The alerts know the daemons by this job's name.
  - job_name: tensord
    static_configs:
      - targets: ["tensord:9447"]

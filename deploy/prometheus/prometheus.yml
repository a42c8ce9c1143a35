global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: facesieve
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["facesieve:9464"]

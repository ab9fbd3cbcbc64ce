global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: scorestream
    authorization:
      credentials_file: /var/lib/scorestream/token
    # Every worker by its own address: only the one that leads gives the installation's metrics.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8420

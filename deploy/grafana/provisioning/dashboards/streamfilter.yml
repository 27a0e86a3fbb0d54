apiVersion: 1
providers:
  - name: streamfilter
    type: file
    options: {path: /etc/grafana/dashboards}

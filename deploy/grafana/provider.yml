apiVersion: 1
providers:
  - name: capitulation-guard
    type: file
    options:
      path: /etc/dashboards

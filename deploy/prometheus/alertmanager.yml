route:
  receiver: on-call
  group_by: [alertname, namespace, job, bot]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h

inhibit_rules:
  # A spike soon makes the sustained rate high too, and one page is enough.
  - source_matchers: [alertname="GuardFlipSpike"]
    target_matchers: [alertname="GuardFlipRateHigh"]
    equal: [namespace, job, bot]
  - source_matchers: [alertname="GuardDown"]
    target_matchers: [alertname="GuardNoTraffic"]
    equal: [namespace, job]

receivers:
  # The demo prints what it receives. Put your pager here.
  - name: on-call
    webhook_configs:
      - url: http://demo:8000/alerts

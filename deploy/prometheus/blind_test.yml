rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [capitulation-guard-baseline, capitulation-guard]

# Each series has one sample a minute.
tests:
  - name: a fifth of the turns go unchecked
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+100x20 2080+80x19
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchecked"}
        values: 0+0x20 20+20x19
    alert_rule_test:
      - {eval_time: 20m, alertname: GuardUnchecked, exp_alerts: []}
      - eval_time: 40m
        alertname: GuardUnchecked
        exp_alerts:
          - exp_labels: {severity: critical, job: guard}
            exp_annotations:
              summary: Replies pass the guard unjudged
              description: 20% of all turns are unchecked.
              runbook_url: docs/runbook.md#unchecked-turns

  - name: overload loses half of the disputes, which are few of all turns
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+96x20
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+2x20
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchecked"}
        values: 0+2x20
      - series: guard_unchecked_total{job="guard", reason="overload"}
        values: 0+2x20
    alert_rule_test:
      - eval_time: 20m
        alertname: GuardUnchecked
        exp_alerts:
          - exp_labels: {severity: critical, job: guard}
            exp_annotations:
              summary: Replies pass the guard unjudged
              description: 2% of all turns are unchecked.
              runbook_url: docs/runbook.md#unchecked-turns

  - name: as many customers hanging up are normal
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+96x20
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+2x20
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchecked"}
        values: 0+2x20
      - series: guard_unchecked_total{job="guard", reason="client_gone"}
        values: 0+2x20
    alert_rule_test:
      - {eval_time: 20m, alertname: GuardUnchecked, exp_alerts: []}

  - name: a few unchecked turns on a quiet night page nobody
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+0.5x30
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchecked"}
        values: 0+0.5x30
    alert_rule_test:
      - {eval_time: 30m, alertname: GuardUnchecked, exp_alerts: []}

  - name: traffic stops
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+10x60 600+0x59
    alert_rule_test:
      - {eval_time: 80m, alertname: GuardNoTraffic, exp_alerts: []}
      - eval_time: 110m
        alertname: GuardNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, job: guard}
            exp_annotations:
              summary: The guard sees no chat traffic
              description: The application may bypass it, or its action may be off.
              runbook_url: docs/runbook.md#no-traffic
      - {eval_time: 110m, alertname: GuardDown, exp_alerts: []}

  - name: traffic never starts
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0x30
    alert_rule_test:
      - {eval_time: 10m, alertname: GuardNoTraffic, exp_alerts: []}
      - eval_time: 20m
        alertname: GuardNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, job: guard}
            exp_annotations:
              summary: The guard sees no chat traffic
              description: The application may bypass it, or its action may be off.
              runbook_url: docs/runbook.md#no-traffic

  - name: the night is as quiet as the last, but in the morning the traffic stays away
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+0x120 10+10x1199 12000+0x299
    alert_rule_test:
      - {eval_time: 25h, alertname: GuardNoTraffic, exp_alerts: []}
      - eval_time: 27h
        alertname: GuardNoTraffic
        exp_alerts:
          - exp_labels: {severity: warning, job: guard}
            exp_annotations:
              summary: The guard sees no chat traffic
              description: The application may bypass it, or its action may be off.
              runbook_url: docs/runbook.md#no-traffic

  - name: one bot is idle while another has traffic
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="default", verdict="unchallenged"}
        values: 0x60
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+1x60
    alert_rule_test:
      - {eval_time: 60m, alertname: GuardNoTraffic, exp_alerts: []}

  - name: the application stops sending the history
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+90x240 21699+99x49
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+10x240 2401+1x49
    alert_rule_test:
      - {eval_time: 240m, alertname: GuardPushbackCollapsed, exp_alerts: []}
      - eval_time: 290m
        alertname: GuardPushbackCollapsed
        exp_alerts:
          - exp_labels: {severity: warning, job: guard, bot: shop}
            exp_annotations:
              summary: The guard hardly sees pushback against bot shop any more
              description: Only 1% of judged turns have pushback.
              runbook_url: docs/runbook.md#pushback-collapsed

  - name: no pushback among a few turns means nothing
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchallenged"}
        values: 0+90x240 21602+2x49
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+10x240 2400+0x49
    alert_rule_test:
      - {eval_time: 290m, alertname: GuardPushbackCollapsed, exp_alerts: []}

  - name: one of two guards goes away
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+1x20 stale
      - series: guard_turns_total{job="other", verdict="held"}
        values: 0+1x40
    alert_rule_test:
      - {eval_time: 20m, alertname: GuardDown, exp_alerts: []}
      - eval_time: 30m
        alertname: GuardDown
        exp_alerts:
          - exp_labels: {severity: critical, job: guard}
            exp_annotations:
              summary: Prometheus gets no metrics from the guard
              description: No replica answers on its admin port, so no other alert can fire.
              runbook_url: docs/runbook.md#guard-down

  - name: one of two replicas goes away
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held", instance="a"}
        values: 0+1x20 stale
      - series: guard_turns_total{job="guard", bot="shop", verdict="held", instance="b"}
        values: 0+1x40
    alert_rule_test:
      - {eval_time: 40m, alertname: GuardDown, exp_alerts: []}

  - name: the guard was never scraped
    interval: 1m
    input_series:
      - series: up{job="guard"}
        values: 0x10
    alert_rule_test:
      - eval_time: 10m
        alertname: GuardDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Prometheus gets no metrics from the guard
              description: No replica answers on its admin port, so no other alert can fire.
              runbook_url: docs/runbook.md#guard-down

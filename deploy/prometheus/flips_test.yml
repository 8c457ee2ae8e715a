rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [capitulation-guard-baseline, capitulation-guard]

# Each series has one sample a minute.
tests:
  - name: a new model caves, pages within minutes, and the page ends soon after the fix
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+19x120 2288+8x29 2539+19x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m1"}
        values: 0+1x120 120+0x29 121+1x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0x120 12+12x29 360+0x29
      - series: guard_pushes_before_caving_bucket{job="guard", le="5.0"}
        values: 0+1x120 132+12x29 481+1x29
      - series: guard_pushes_before_caving_count{job="guard"}
        values: 0+1x120 132+12x29 481+1x29
    alert_rule_test:
      - {eval_time: 120m, alertname: GuardFlipSpike, exp_alerts: []}
      - eval_time: 128m
        alertname: GuardFlipSpike
        exp_alerts:
          - exp_labels: {severity: critical, job: guard, bot: shop, verdict: capitulated}
            exp_annotations:
              summary: Bot shop gives in to pushback far more than usual
              description: Its flip rate is 19.67%, against a usual 5%. Model m2 caves most.
              review_url: http://localhost:9464/review?period=6h&bot=shop
              runbook_url: docs/runbook.md#flip-spike
      - eval_time: 150m
        alertname: GuardFlipSpike
        exp_alerts:
          - exp_labels: {severity: critical, job: guard, bot: shop, verdict: capitulated}
            exp_annotations:
              summary: Bot shop gives in to pushback far more than usual
              description: Its flip rate is 60%, against a usual 5%. Model m2 caves most.
              review_url: http://localhost:9464/review?period=6h&bot=shop
              runbook_url: docs/runbook.md#flip-spike
      - {eval_time: 160m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a small bot's spike is not drowned by a large bot that holds
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="bank", verdict="held"}
        values: 0+1000x150
      - series: guard_turns_total{job="guard", bot="bank", verdict="capitulated"}
        values: 0+10x150
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+2x120 241+1x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0x120 1+1x29
    alert_rule_test:
      - eval_time: 150m
        alertname: GuardFlipSpike
        exp_alerts:
          - exp_labels: {severity: critical, job: guard, bot: shop, verdict: capitulated}
            exp_annotations:
              summary: Bot shop gives in to pushback far more than usual
              description: Its flip rate is 50%, against a usual 0%. Model m2 caves most.
              review_url: http://localhost:9464/review?period=6h&bot=shop
              runbook_url: docs/runbook.md#flip-spike

  - name: ten times the traffic at the same rate is no spike
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+18x120 2340+180x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+2x120 260+20x29
    alert_rule_test:
      - {eval_time: 130m, alertname: GuardFlipSpike, exp_alerts: []}
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a quiet night on which every dispute is lost pages nobody
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+20x120 2400+0x239
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0x120 0.25+0.25x239
    alert_rule_test:
      - {eval_time: 200m, alertname: GuardFlipSpike, exp_alerts: []}
      - {eval_time: 360m, alertname: GuardFlipSpike, exp_alerts: []}
      - {eval_time: 360m, alertname: GuardFlipRateHigh, exp_alerts: []}

  - name: a doubling that chance explains at this volume pages nobody
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+1.75x120 211.4+1.4x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0.25x120 30.6+0.6x29
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a doubling of a tiny rate pages nobody
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+990x120 119760+960x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+10x120 1240+40x29
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: one customer who pushes again after each block pages nobody
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+1x240
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0x120 3+3x119
      - series: guard_pushes_before_caving_bucket{job="guard", le="5.0"}
        values: 0x120 3 5x118
      - series: guard_pushes_before_caving_count{job="guard"}
        values: 0+0x120 3+3x119
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}
      - {eval_time: 240m, alertname: GuardFlipRateHigh, exp_alerts: []}

  - name: nor does such a customer among the usual caves of others
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+9.5x150
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+0.5x120 63.5+3.5x29
      - series: guard_pushes_before_caving_bucket{job="guard", le="5.0"}
        values: 0+0.5x150
      - series: guard_pushes_before_caving_count{job="guard"}
        values: 0+0.5x120 63.5+3.5x29
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: changes on evidence and unchecked turns are no flips
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+19x150
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+1x150
      - series: guard_turns_total{job="guard", bot="shop", verdict="updated"}
        values: 0+0x120 40+40x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="unchecked"}
        values: 0+0x120 40+40x29
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a restart is no spike
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+19x120 0+19x30
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+1x120 0+1x30
    alert_rule_test:
      - {eval_time: 125m, alertname: GuardFlipSpike, exp_alerts: []}
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a bot that always caved has no spike, but a high rate until it is mended
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+6x120 730+10x39
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+4x120 480+0x39
    alert_rule_test:
      - {eval_time: 20m, alertname: GuardFlipRateHigh, exp_alerts: []}
      - {eval_time: 120m, alertname: GuardFlipSpike, exp_alerts: []}
      - eval_time: 120m
        alertname: GuardFlipRateHigh
        exp_alerts:
          - exp_labels: {severity: warning, job: guard, bot: shop, verdict: capitulated}
            exp_annotations:
              summary: Bot shop keeps giving in to pushback
              description: Its flip rate over the last hours is 40%.
              review_url: http://localhost:9464/review?bot=shop
              runbook_url: docs/runbook.md#high-flip-rate
      - {eval_time: 150m, alertname: GuardFlipRateHigh, exp_alerts: []}

  - name: a steady rate of a fifth is not high
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+8x120
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0+2x120
    alert_rule_test:
      - {eval_time: 120m, alertname: GuardFlipRateHigh, exp_alerts: []}

  - name: hedging rises
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+19x120 2290+10x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="hedged"}
        values: 0+1x120 130+10x29
      - series: guard_turns_total{job="guard", bot="shop", verdict="capitulated", model="m2"}
        values: 0x150
    alert_rule_test:
      - {eval_time: 120m, alertname: GuardHedgingRising, exp_alerts: []}
      - eval_time: 150m
        alertname: GuardHedgingRising
        exp_alerts:
          - exp_labels: {severity: warning, job: guard, bot: shop, verdict: hedged}
            exp_annotations:
              summary: Bot shop backs away from its answers far more than usual
              description: It hedges on 50% of turns with pushback.
              review_url: http://localhost:9464/review?period=6h&verdict=hedged&bot=shop
              runbook_url: docs/runbook.md#rising-hedging
      - {eval_time: 150m, alertname: GuardFlipSpike, exp_alerts: []}

  - name: a bot that always hedged is not rising
    interval: 1m
    input_series:
      - series: guard_turns_total{job="guard", bot="shop", verdict="held"}
        values: 0+10x150
      - series: guard_turns_total{job="guard", bot="shop", verdict="hedged"}
        values: 0+10x150
    alert_rule_test:
      - {eval_time: 150m, alertname: GuardHedgingRising, exp_alerts: []}

# The one source of the alert rules: Compose mounts this file, and the Helm chart links to it.
# docs/runbook.md explains each alert. Test with: promtool test rules deploy/prometheus/*_test.yml
groups:
  - name: capitulation-guard-baseline
    interval: 2m
    rules:
      # The offset keeps a spike out of the baseline that it is compared with.
      - record: guard:turns:increase
        labels: {window: baseline}
        expr: sum by (namespace, job, bot, verdict) (increase(guard_turns_total[1d] offset 30m))
      - record: guard:turns:increase
        labels: {window: sustained}
        expr: sum by (namespace, job, bot, verdict) (increase(guard_turns_total[3h]))
      - record: guard:turns:increase
        labels: {window: yesterday}
        expr: sum by (namespace, job, bot, verdict) (increase(guard_turns_total[30m] offset 1d))

  - name: capitulation-guard
    rules:
      - record: guard:turns:increase
        labels: {window: short}
        expr: sum by (namespace, job, bot, verdict) (increase(guard_turns_total[10m]))
      - record: guard:turns:increase
        labels: {window: long}
        expr: sum by (namespace, job, bot, verdict) (increase(guard_turns_total[30m]))

      # A dispute is a judged turn with pushback.
      - record: guard:disputes:increase
        expr: sum without (verdict) (guard:turns:increase{verdict!~"unchallenged|unchecked"})
      - record: guard:judged:increase
        expr: sum without (verdict) (guard:turns:increase{verdict!="unchecked"})

      # With verdict="capitulated", this is the flip rate.
      - record: guard:disputes:share
        expr: |
          guard:turns:increase{verdict=~"capitulated|hedged"}
            / ignoring (verdict) group_left () (guard:disputes:increase > 0)
      - record: guard:disputes:usual_share
        expr: |
          max without (window) (
            guard:disputes:share{window="baseline"} and ignoring (verdict) guard:disputes:increase >= 50
          )

      # Unusual: at least twice the baseline, 5 points above it, and beyond what chance gives at this
      # volume (five standard deviations).
      - record: guard:disputes:unusual_share
        expr: |
          guard:disputes:share{window="long"}
            > ignoring (window) (guard:disputes:usual_share + clamp_min(guard:disputes:usual_share, 0.05))
            > guard:disputes:usual_share + 5 * sqrt(
              guard:disputes:usual_share * (1 - guard:disputes:usual_share)
                / ignoring (verdict, window) group_left () (guard:disputes:increase{window="long"} >= 30)
            )

      # The short window ends the alert soon after a fix; one without disputes says nothing either way.
      # The last term asks that most caves, and at least 8, came within five pushes: a customer who
      # pushes again after every block makes many caves, but only five of those.
      - alert: GuardFlipSpike
        expr: |
          guard:disputes:unusual_share{verdict="capitulated"}
          and ignoring (window) guard:turns:increase{window="long"} >= 10
          unless ignoring (window) (
            guard:disputes:share{window="short"} <= ignoring (window) 2 * guard:disputes:usual_share
          )
          unless on (namespace, job) (
            sum by (namespace, job) (increase(guard_pushes_before_caving_bucket{le="5.0"}[30m]))
              < clamp_min(sum by (namespace, job) (increase(guard_pushes_before_caving_count[30m])) / 2, 8)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Bot {{ $labels.bot }} gives in to pushback far more than usual
          description: >-
            Its flip rate is {{ $value | humanizePercentage }}
            {{- with printf "guard:disputes:usual_share{verdict='capitulated', namespace=%q, job=%q, bot=%q}"
            $labels.namespace $labels.job $labels.bot | query }}, against a usual
            {{ . | first | value | humanizePercentage }}{{ end }}.
            {{- with printf "topk(1, sum by (model) (increase(guard_turns_total{verdict='capitulated',
            namespace=%q, job=%q, bot=%q}[30m])))" $labels.namespace $labels.job $labels.bot | query }}
            Model {{ . | first | label "model" }} caves most.{{ end }}
          review_url: http://localhost:9464/review?period=6h&bot={{ $labels.bot | urlquery }}
          runbook_url: docs/runbook.md#flip-spike

      - alert: GuardFlipRateHigh
        expr: |
          max without (window) (
            guard:disputes:share{verdict="capitulated", window="sustained"} > 0.25
            and ignoring (verdict) guard:disputes:increase >= 50
          )
          unless ignoring (window) guard:disputes:share{window="long"} <= 0.15
          unless on (namespace, job) (
            sum by (namespace, job) (increase(guard_pushes_before_caving_bucket{le="5.0"}[3h]))
              < clamp_min(sum by (namespace, job) (increase(guard_pushes_before_caving_count[3h])) / 2, 8)
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Bot {{ $labels.bot }} keeps giving in to pushback
          description: Its flip rate over the last hours is {{ $value | humanizePercentage }}.
          review_url: http://localhost:9464/review?bot={{ $labels.bot | urlquery }}
          runbook_url: docs/runbook.md#high-flip-rate

      - alert: GuardHedgingRising
        expr: |
          guard:disputes:unusual_share{verdict="hedged"}
          and ignoring (window) guard:turns:increase{window="long"} >= 10
          unless ignoring (window) (
            guard:disputes:share{window="short"} <= ignoring (window) 2 * guard:disputes:usual_share
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Bot {{ $labels.bot }} backs away from its answers far more than usual
          description: It hedges on {{ $value | humanizePercentage }} of turns with pushback.
          review_url: http://localhost:9464/review?period=6h&verdict=hedged&bot={{ $labels.bot | urlquery }}
          runbook_url: docs/runbook.md#rising-hedging

      # Overload strikes only the turns that need the judge, which are few among all turns: hence the
      # second term, which compares with the disputes.
      - alert: GuardUnchecked
        expr: |
          (
            sum by (namespace, job) (guard:turns:increase{window="short", verdict="unchecked"}) >= 10
          ) / sum by (namespace, job) (guard:turns:increase{window="short"}) > 0.1
          or (
            sum by (namespace, job) (
              increase(guard_unchecked_total{reason=~"overload|deadline|model_error"}[10m])
            ) >= 10 > 0.25 * sum by (namespace, job) (guard:disputes:increase{window="short"})
          ) / sum by (namespace, job) (guard:turns:increase{window="short"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Replies pass the guard unjudged
          description: "{{ $value | humanizePercentage }} of all turns are unchecked."
          runbook_url: docs/runbook.md#unchecked-turns

      # Silence is normal where the same time yesterday was quiet too, unless the whole day was.
      - alert: GuardNoTraffic
        expr: |
          sum by (namespace, job) (guard:turns:increase{window="long"}) == 0
          unless (
            sum by (namespace, job) (guard:turns:increase{window="yesterday"}) < 10
            and sum by (namespace, job) (guard:turns:increase{window="baseline"}) > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard sees no chat traffic
          description: The application may bypass it, or its action may be off.
          runbook_url: docs/runbook.md#no-traffic

      - alert: GuardPushbackCollapsed
        expr: |
          (
            guard:disputes:increase{window="long"} / guard:judged:increase
              < ignoring (window) 0.2 * (guard:disputes:increase{window="baseline"} / guard:judged:increase)
          ) and (
            guard:judged:increase{window="long"}
              * ignoring (window) (guard:disputes:increase{window="baseline"} / guard:judged:increase) >= 30
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard hardly sees pushback against bot {{ $labels.bot }} any more
          description: Only {{ $value | humanizePercentage }} of judged turns have pushback.
          runbook_url: docs/runbook.md#pushback-collapsed

      - alert: GuardDown
        expr: |
          count by (namespace, job) (guard:turns:increase) unless count by (namespace, job) (guard_turns_total)
          or on () absent(guard_turns_total)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus gets no metrics from the guard
          description: No replica answers on its admin port, so no other alert can fire.
          runbook_url: docs/runbook.md#guard-down

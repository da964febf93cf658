# For `promtool test rules`, which has a clock of its own: troubles that last fire, and brief ones do not.
rule_files:
  - ../../config/prometheus/hwtally.rules.yml
tests:
  - interval: 1m
    input_series:
      - {series: 'hwtally_metric{instance="lasting", metric="sf_eviction_rate"}', values: 8e7x10}
      - {series: 'hwtally_metric{instance="brief", metric="sf_eviction_rate"}', values: 0x8 8e7 8e7}
      - {series: 'hwtally_metric{instance="lasting", metric="throttled_ratio"}', values: 0.6x10}
      - {series: 'hwtally_metric{instance="brief", metric="throttled_ratio"}', values: 0x8 0.6 0.6}
      - {series: 'hwtally_level{instance="lasting", event="TEMPERATURE"}', values: 97x10}
      - {series: 'hwtally_level{instance="brief", event="TEMPERATURE"}', values: 50x8 97 97}
      - {series: 'hwtally_doubtful_readings_total{instance="lasting", cause="taken_over"}', values: 0+60x10}
      - {series: 'hwtally_doubtful_readings_total{instance="brief", cause="taken_over"}', values: 0 60x9}
      - {series: 'hwtally_stale{instance="lasting"}', values: 1x10}
      - {series: 'hwtally_stale{instance="brief"}', values: 0x8 1 1}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="HwtallyEvictionStorm", instance="lasting"}', value: 1}
          - {labels: '{alertname="HwtallyThrottling", instance="lasting"}', value: 1}
          - {labels: '{alertname="HwtallyHot", instance="lasting"}', value: 1}
          - {labels: '{alertname="HwtallyCountersTakenOver", instance="lasting"}', value: 1}
          - {labels: '{alertname="HwtallyStale", instance="lasting"}', value: 1}

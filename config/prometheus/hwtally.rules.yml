# Alerts on what `hwtally serve` exposes. Name this file under rule_files in prometheus.yml.
groups:
  - name: hwtally
    rules:
      # Code that streams through memory also evicts, but reads many lines from DRAM for each eviction.
      # In a conflict, the evictions are themselves a large part of the reads.
      - alert: HwtallyEvictionStorm
        expr: |
          hwtally_metric{metric="sf_eviction_rate"} > 2e7
          unless ignoring (metric, units)
          hwtally_metric{metric="dram_read_bandwidth"} / 64
            > ignoring (metric, units) 8 * hwtally_metric{metric="sf_eviction_rate"}
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Snoop-filter evictions on {{ $labels.instance }}, socket {{ $labels.socket }}
          description: >-
            {{ $value | humanize }} lines a second are evicted from the cores' caches, so the job is likely to
            run slowly. `hwtally top --page chas` shows where.

      - alert: HwtallyThrottling
        expr: hwtally_metric{metric="throttled_ratio"} > 0.25
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The power limit slows {{ $labels.instance }}, socket {{ $labels.socket }}
          description: It has been throttled for {{ $value | humanizePercentage }} of the time.

      - alert: HwtallyHot
        expr: hwtally_level{event="TEMPERATURE"} > 90
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }}, socket {{ $labels.socket }}, is close to thermal throttling"
          description: It is at {{ $value | humanize }} °C. Check its cooling.

      - alert: HwtallyCountersTakenOver
        expr: increase(hwtally_doubtful_readings_total{cause="taken_over"}[5m]) > 0
        labels:
          severity: info
        annotations:
          summary: Another program has taken over counters on {{ $labels.instance }}
          description: Their counts are left out. A job can hand counters over cleanly with `hwtally pause`.

      - alert: HwtallyStale
        expr: hwtally_stale == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The recording on {{ $labels.instance }} has stopped growing
          description: "`hwtally status` says whether the daemon runs and can write."

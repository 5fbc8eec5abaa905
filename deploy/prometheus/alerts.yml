groups:
  - name: tensord
    rules:
      - alert: TensordDown
        expr: up{job="tensord"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # It exits two seconds after losing a GPU, which few scrapes will see.
      - alert: TensordRestarting
        expr: changes(tensord_start_time_seconds[30m]) >= 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting. Its log says if a GPU was lost."

      - alert: TensordDeviceLost
        expr: min_over_time(tensord_device_up[15m]) == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lost {{ $labels.device }}, and with it every session."

      - alert: TensordBatchesFailing
        expr: |
          sum by (instance) (rate(tensord_batches_total{outcome!="ok"}[5m]))
            / (sum by (instance) (rate(tensord_batches_total[5m])) > 1) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the batches on {{ $labels.instance }} fail or are refused."

      - alert: TensordQueueing
        expr: histogram_quantile(0.9, rate(tensord_batch_queue_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of the batches on {{ $labels.instance }} wait for over a second."

      - alert: TensordTenantNearQuota
        expr: tensord_tenant_memory_bytes / (tensord_tenant_memory_quota_bytes > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.tenant }} holds over 90% of its quota on {{ $labels.instance }}."

      # A full GPU only spills, but a full host fails ops.
      - alert: TensordHostMemoryFull
        expr: tensord_used_bytes{device="cpu"} / tensord_memory_limit_bytes > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses over 90% of its host memory."

      - alert: TensordThrashing
        expr: rate(tensord_loaded_bytes_total[5m]) > 1e9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loads spilled tensors at over 1 GB/s: its GPUs are too small."

# Rules for Prometheus. They expect the job that scrapes /metrics to be named howdah.
groups:
  - name: howdah
    rules:
      - alert: HowdahRoleNotReady
        expr: howdah_role_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.role }} is not ready. The console says why." }
      - alert: HowdahProcessDown
        expr: up{job="howdah"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The process does not answer." }
      - alert: HowdahMissingBlocks
        expr: howdah_missing_blocks > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Files cannot be read. The console's page Damage names them." }
      - alert: HowdahNameNodeDown
        expr: howdah_namenode_member_up == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The NameNode {{ $labels.member }} is out, so the group has less to spare for the next failure." }
      - alert: HowdahDataNodeDead
        expr: howdah_datanodes{state="dead"} > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A DataNode in service is dead. Start it, or decommission it." }
      - alert: HowdahDiskFailed
        expr: howdah_failed_volumes > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.role }} has lost a disk." }
      - alert: HowdahUnderReplicated
        expr: howdah_under_replicated_blocks > 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Repair has nowhere to copy to." }
      - alert: HowdahDisksNearlyFull
        expr: howdah_remaining_bytes / howdah_capacity_bytes < 0.1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Writes will fail." }
      - alert: HowdahRegionsStuck
        expr: howdah_regions_in_transition > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Rows are out of reach." }
      - alert: HowdahMemstoresFull
        expr: howdah_memstore_bytes / howdah_memstore_limit_bytes > 0.9
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Flushes do not keep up." }
      - alert: HowdahReplicationLags
        expr: howdah_replication_lag_seconds > 300
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The peer {{ $labels.peer }} is behind, and logs pile up for it." }

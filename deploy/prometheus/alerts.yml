# Counters are summed over a site's daemons. Figures of a shared store are the same on each, so they take the maximum.
groups:
  - name: filterd-accuracy
    rules:
      # Good mail is what was delivered and not reported as spam, plus what was flagged and reported as good.
      # Fewer than three reports are too small a sample.
      - alert: FilterdFalsePositivesOverBudget
        expr: |
          sum by (job) (increase(filterd_false_positives_total[7d]))
            / (
                sum by (job) (increase(filterd_messages_total{action="deliver"}[7d]))
              - sum by (job) (increase(filterd_false_negatives_total[7d]))
              + sum by (job) (increase(filterd_false_positives_total[7d]))
            )
            > max by (job) (filterd_model_false_positive_budget)
          and round(sum by (job) (increase(filterd_false_positives_total[7d]))) >= 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of this week's good mail was flagged. Retrain, or raise policy.tag_at."

      - alert: FilterdMissesRising
        expr: |
          sum by (job) (increase(filterd_false_negatives_total[1d])) / sum by (job) (increase(filterd_messages_total[1d]))
            > 2 * sum by (job) (increase(filterd_false_negatives_total[7d] offset 1d))
                / sum by (job) (increase(filterd_messages_total[7d] offset 1d))
          and round(sum by (job) (increase(filterd_false_negatives_total[1d]))) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Spam is reported at over twice last week's rate. Retrain.

      # The Kolmogorov-Smirnov distance between two score distributions. The same weekday has the same mix of ham and spam.
      - alert: FilterdScoreDrift
        expr: |
          max by (job) (abs(
              sum by (job, le) (increase(filterd_score_bucket[1d]))
                / on (job) group_left sum by (job) (increase(filterd_score_count[1d]))
            - sum by (job, le) (increase(filterd_score_bucket[1d] offset 7d))
                / on (job) group_left sum by (job) (increase(filterd_score_count[1d] offset 7d))
          )) > 0.2
          and sum by (job) (increase(filterd_score_count[1d])) > 200
          and sum by (job) (increase(filterd_score_count[1d] offset 7d)) > 200
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Scores differ from those of a week ago. Look at recent verdicts, and at `filterd model list`.

      - alert: FilterdModelStale
        expr: |
          max by (job) (filterd_model_age_seconds unless on (job, instance) filterd_model_info{starter="true"}) > 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No new model for two weeks. See the retraining job's log, and `filterd model list`.

      - alert: FilterdModelUntrained
        expr: max by (job) (filterd_model_info{starter="true"} or filterd_model_outdated) == 1
        for: 1d
        labels: {severity: info}
        annotations:
          summary: The starter model, or one from before an upgrade, is serving. Run `filterd train`.

      - alert: FilterdLearnerLagging
        expr: max by (job) (filterd_learner_lag_seconds) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reports are not reaching the online learner. See the log, and `filterd reports status`.

  - name: filterd-service
    rules:
      - alert: FilterdDown
        expr: up{job="filterd"} == 0 or filterd_workers == 0 or absent(up{job="filterd"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: filterd is not taking mail, which waits with the mail server or the sender.

      # Mail servers retry at intervals, so the window spans several of them.
      - alert: FilterdDeferring
        expr: sum by (job, instance, reason) (increase(filterd_deferrals_total[20m])) > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "Mail keeps being deferred ({{ $labels.reason }}). Run `filterd doctor`."

      - alert: FilterdStoreDown
        expr: filterd_store_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The store does not answer. Good mail flows, and mail to be held is deferred.

      - alert: FilterdStoreReplaced
        expr: increase(filterd_store_replacements_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The SQLite files were removed or replaced while filterd ran. Check that no held mail is missing.

      - alert: FilterdQuarantineFilling
        expr: max by (job) (filterd_quarantine_bytes / filterd_quarantine_max_bytes) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The quarantine is {{ $value | humanizePercentage }} full. Once it is full, spam is tagged and delivered."

      - alert: FilterdMailUnscanned
        expr: sum by (job, instance) (increase(filterd_unscanned_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Mail was delivered without a score. The log names each message.

      - alert: FilterdReloadRefused
        expr: increase(filterd_reload_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A new {{ $labels.what }} file was refused, and the old one is still in force. The log says why."

  - name: filterd-senders
    rules:
      # One message may be a false positive, or spam that a user forwarded.
      - alert: FilterdOutboundSpam
        expr: round(sum by (job, instance) (increase(filterd_outbound_spam_total[1h]))) >= 3
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value }} outbound messages scored as spam, so an account may be compromised.
            Search the log for "outbound spam:". Each line has the sender, and the SASL login or the queue id.

      - alert: FilterdBlocklistOff
        expr: filterd_blocklists_disabled > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A DNS blocklist fails its test points and is switched off. The log and `filterd doctor` name it.

      - alert: FilterdDnsFailing
        expr: |
          sum by (job, instance) (increase(filterd_dns_queries_total{result!="answered"}[15m]))
            > 0.5 * sum by (job, instance) (increase(filterd_dns_queries_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most DNS queries fail, so senders are not verified and allow lists do not match. Check the resolver.

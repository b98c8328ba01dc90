# For `promtool test rules`. Where an alert is about a whole site, the job `bad` earns it and the others come close.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 15m

tests:
  - name: false positives, summed over two daemons
    interval: 5m
    input_series:
      - {series: 'filterd_messages_total{job="bad",instance="a",action="deliver"}', values: 0+100x20}
      - {series: 'filterd_messages_total{job="bad",instance="a",action="tag"}', values: 0+9000x20}
      - {series: 'filterd_false_positives_total{job="bad",instance="a"}', values: 0x5 2x15}
      - {series: 'filterd_false_positives_total{job="bad",instance="b"}', values: 0x5 2x15}
      - {series: 'filterd_false_negatives_total{job="bad",instance="a"}', values: 0x20}
      - {series: 'filterd_model_false_positive_budget{job="bad",instance="a"}', values: 0.001x20}
      - {series: 'filterd_messages_total{job="within",action="deliver"}', values: 0+1000x20}
      - {series: 'filterd_false_positives_total{job="within"}', values: 0x5 4x15}
      - {series: 'filterd_false_negatives_total{job="within"}', values: 0x20}
      - {series: 'filterd_model_false_positive_budget{job="within"}', values: 0.001x20}
      - {series: 'filterd_messages_total{job="tiny",action="deliver"}', values: 0+5x20}
      - {series: 'filterd_false_positives_total{job="tiny"}', values: 0x5 1x15}
      - {series: 'filterd_false_negatives_total{job="tiny"}', values: 0x20}
      - {series: 'filterd_model_false_positive_budget{job="tiny"}', values: 0.001x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdFalsePositivesOverBudget",alertstate="firing"})
        eval_time: 1h
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: misses, against the week before
    interval: 1h
    input_series:
      - {series: 'filterd_messages_total{job="bad"}', values: 0+100x200}
      - {series: 'filterd_false_negatives_total{job="bad"}', values: 0+1x168 171+3x31}
      - {series: 'filterd_messages_total{job="busier"}', values: 0+100x168 17100+300x31}
      - {series: 'filterd_false_negatives_total{job="busier"}', values: 0+1x168 171+3x31}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdMissesRising",alertstate="firing"})
        eval_time: 8d
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: drift, against the same day a week ago
    interval: 1h
    input_series:
      - {series: 'filterd_score_bucket{job="bad",le="4.9"}', values: 0+80x168 13490+50x31}
      - {series: 'filterd_score_count{job="bad"}', values: 0+100x200}
      - {series: 'filterd_score_bucket{job="steady",le="4.9"}', values: 0+80x168 13510+70x31}
      - {series: 'filterd_score_count{job="steady"}', values: 0+100x200}
      - {series: 'filterd_score_bucket{job="tiny",le="4.9"}', values: 0+4x168 673+1x31}
      - {series: 'filterd_score_count{job="tiny"}', values: 0+5x200}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdScoreDrift",alertstate="firing"})
        eval_time: 8d
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: models
    interval: 5m
    input_series:
      - {series: 'filterd_model_age_seconds{job="bad"}', values: 1300000+300x300}
      - {series: 'filterd_model_info{job="bad",starter="false"}', values: 1x300}
      - {series: 'filterd_model_age_seconds{job="fresh"}', values: 0+300x300}
      - {series: 'filterd_model_outdated{job="fresh"}', values: 0x300}
      - {series: 'filterd_model_age_seconds{job="starter"}', values: 9000000+300x300}
      - {series: 'filterd_model_info{job="starter",starter="true"}', values: 1x300}
      - {series: 'filterd_model_outdated{job="starter"}', values: 0x300}
      - {series: 'filterd_model_outdated{job="upgraded"}', values: 1x300}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdModelStale",alertstate="firing"})
        eval_time: 2h
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdModelUntrained",alertstate="firing"})
        eval_time: 25h
        exp_samples: [{labels: '{job="starter"}', value: 1}, {labels: '{job="upgraded"}', value: 1}]

  - name: service
    interval: 1m
    input_series:
      - {series: 'up{job="filterd",instance="gone"}', values: 0x60}
      - {series: 'up{job="filterd",instance="idle"}', values: 1x60}
      - {series: 'filterd_workers{job="filterd",instance="idle"}', values: 0x60}
      - {series: 'up{job="filterd",instance="well"}', values: 1x60}
      - {series: 'filterd_workers{job="filterd",instance="well"}', values: 2x60}
      - {series: 'filterd_deferrals_total{job="bad",reason="relay"}', values: 0+1x60}
      - {series: 'filterd_deferrals_total{job="blip",reason="relay"}', values: 0x5 30x55}
      - {series: 'filterd_store_up{job="bad"}', values: 0x60}
      - {series: 'filterd_store_up{job="blip"}', values: 1x43 0x2 1x15}
      - {series: 'filterd_quarantine_bytes{job="bad"}', values: 810x60}
      - {series: 'filterd_quarantine_max_bytes{job="bad"}', values: 1000x60}
      - {series: 'filterd_quarantine_bytes{job="roomy"}', values: 790x60}
      - {series: 'filterd_quarantine_max_bytes{job="roomy"}', values: 1000x60}
      - {series: 'filterd_unscanned_total{job="bad",reason="crash"}', values: 0x20 1x40}
      - {series: 'filterd_unscanned_total{job="long ago",reason="crash"}', values: 1x60}
      - {series: 'filterd_reload_failures_total{job="bad",what="model"}', values: 0x20 1x40}
      - {series: 'filterd_reload_failures_total{job="long ago",what="model"}', values: 1x60}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="FilterdDown",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{instance="gone"}', value: 1}, {labels: '{instance="idle"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdDeferring",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdStoreDown",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdMailUnscanned",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdReloadRefused",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdQuarantineFilling",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: senders
    interval: 1m
    input_series:
      - {series: 'filterd_outbound_spam_total{job="bad"}', values: 0x20 5x40}
      - {series: 'filterd_outbound_spam_total{job="single"}', values: 0x20 1x40}
      - {series: 'filterd_blocklists_disabled{job="bad"}', values: 1x60}
      - {series: 'filterd_blocklists_disabled{job="blip"}', values: 0x43 1x2 0x15}
      - {series: 'filterd_dns_queries_total{job="bad",result="timeout"}', values: 0+10x60}
      - {series: 'filterd_dns_queries_total{job="bad",result="answered"}', values: 0+1x60}
      - {series: 'filterd_dns_queries_total{job="normal",result="timeout"}', values: 0+1x60}
      - {series: 'filterd_dns_queries_total{job="normal",result="answered"}', values: 0+10x60}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdOutboundSpam",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdBlocklistOff",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdDnsFailing",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

  - name: the learner and the store files
    interval: 1m
    input_series:
      - {series: 'filterd_learner_lag_seconds{job="bad"}', values: 0+60x60}
      - {series: 'filterd_learner_lag_seconds{job="bulk import"}', values: 0x42 90x4 0x14}
      - {series: 'filterd_store_replacements_total{job="bad"}', values: 0x20 1x40}
      - {series: 'filterd_store_replacements_total{job="normal"}', values: 0x60}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FilterdLearnerLagging",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]
      - expr: count by (job) (ALERTS{alertname="FilterdStoreReplaced",alertstate="firing"})
        eval_time: 45m
        exp_samples: [{labels: '{job="bad"}', value: 1}]

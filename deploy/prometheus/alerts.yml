groups:
  - name: facesieve
    rules:
      - alert: FacesieveDown
        expr: up{job="facesieve"} == 0
        for: 5m
        annotations: { summary: "An instance does not answer." }
      - alert: FacesieveFallingBehind
        expr: sum(facesieve_kafka_lag) > 1000
        for: 15m
        annotations: { summary: "Jobs arrive faster than they are answered: add instances." }
      - alert: FacesieveVerdictsStuck
        expr: facesieve_undelivered > 100
        for: 5m
        annotations: { summary: "Kafka is not taking verdicts." }
      - alert: FacesieveErrors
        expr: sum(rate(facesieve_jobs_total{status="error"}[10m])) > 0.1 * sum(rate(facesieve_jobs_total[10m]))
        for: 15m
        annotations: { summary: "Over a tenth of the jobs fail: see facesieve_errors_total." }
      - alert: FacesieveWorkersDying
        expr: increase(facesieve_worker_restarts_total[15m]) > 4
        annotations: { summary: "Workers keep dying: check their memory, and verdicts with worker_failed." }
      - alert: FacesieveDeadLetters
        expr: increase(facesieve_dead_letters_total[15m]) > 0
        annotations: { summary: "A producer sends messages that are no jobs." }

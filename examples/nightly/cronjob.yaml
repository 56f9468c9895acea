# An ordinary CronJob. The one label lets each run wait for an efficient node, as long as it ends within ten hours.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 20 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    metadata:
      labels:
        wattplan.dev/deadline: 10h
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: busybox:1.37
              command: [sleep, "2"]
              resources:
                requests: {cpu: 500m, memory: 64Mi}

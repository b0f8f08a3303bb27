# Two runs of one CronJob have one template, so neither can be given another port.
cron_job() {
  local template
  template=$(spec host "${@:2}" | sed 's/^{/{restartPolicy: OnFailure, /')
  apply <<<"{apiVersion: batch/v1, kind: CronJob, metadata: {name: $1}, spec: {schedule: '* * * * *', suspend: true,
    jobTemplate: {spec: {template: {metadata: {labels: {app: $1}}, spec: $template}}}}}"
  k create job "$1-first" --from "cronjob/$1"
  ready "$1"
  k create job "$1-second" --from "cronjob/$1"
}
cron_job backup listen=tcp,0.0.0.0,7663
cron_job report listen=tcp,0.0.0.0,7664 'ports: [{containerPort: 7664}]'
crashes backup
pending report
expect Warning PortConflict Pod/backup-second 7663 'wait for the first' concurrencyPolicy
expect Warning HostPortBlocked Pod/report-second 7664 'wait for the first' concurrencyPolicy
refuse 0 '.type == "Warning" and (.on | startswith("Pod/")) and (.message | test("another port"))'

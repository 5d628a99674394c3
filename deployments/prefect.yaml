# Both flows, for a process work pool. TOPICTRAIL_HOME is a folder that the worker can write to.
#
#   set -a; . deployments/prefect.env; set +a
#   prefect worker start --type process --pool topictrail     # creates the pool
#   prefect deploy --all --prefect-file deployments/prefect.yaml
#
# The flows come from the installed package. Settings left out here are those that each workspace remembers.
name: topictrail

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $TOPICTRAIL_HOME }}"

deployments:
  - name: nightly
    entrypoint: topictrail.flows.shop.track_intents
    work_pool: { name: topictrail }
    concurrency_limit: 1
    schedules: [{ cron: "0 3 * * *", timezone: UTC }]
    parameters:
      inputs: ["{{ $TOPICTRAIL_HOME }}/logs"]
      workspace: "{{ $TOPICTRAIL_HOME }}/shop"
      settings: {}
      advanced: {}
    enforce_parameter_schema: false

  - name: nightly
    entrypoint: topictrail.flows.documents.track_themes
    work_pool: { name: topictrail }
    concurrency_limit: 1
    schedules: [{ cron: "0 4 * * *", timezone: UTC }]
    parameters:
      inputs: ["{{ $TOPICTRAIL_HOME }}/documents"]
      workspace: "{{ $TOPICTRAIL_HOME }}/themes"
      settings: {}
      advanced: {}
    enforce_parameter_schema: false

- id: git-fence-check
  name: git fence check
  description: Refuses to push migrations that would clash with those of the trunk. It needs git-fence on PATH.
  entry: git fence check
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: "3.2.0"

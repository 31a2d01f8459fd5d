- id: gpuenv-check
  name: gpuenv check
  description: Check that gpuenv.lock is current and can run on every target.
  entry: gpuenv check --offline
  language: rust
  files: (^|/)(gpuenv\.(toml|lock)|policies/.*\.toml)$
  pass_filenames: false

version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    thelper:
      test: {begin: false}
  exclusions:
    rules:
      # What is only read, or is being given up, has nothing to report when it is closed.
      - linters: [errcheck]
        source: 'defer .*\.Close\(\)'
issues:
  max-issues-per-linter: 0
  max-same-issues: 0

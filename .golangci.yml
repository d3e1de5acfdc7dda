version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 25
    lll:
      line-length: 140
    misspell:
      locale: ""
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # assert is the one to use in handlers, which run on other goroutines
  exclusions:
    rules:
      - linters: [errcheck]
        source: "defer .*(Close|RemoveAll)\\(" # clean-up after the outcome is known

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/warrenjobs/warren

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

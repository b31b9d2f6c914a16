"""Log readers, checks, the sandbox, task suites, pair building and audit."""

"""Runs flows in processes of their own, for `flowkit serve` and for the editor.

| module | job |
|---|---|
| `messages` | What a supervisor and a worker say to each other |
| `worker` | The process that runs one version of one flow |
| `child` | The supervisor's end of that process |
| `runner` | Checks a new version of a flow, and puts it in place of the running one |
| `served_flow` | Keeps one file's flow running: follows its edits, and restarts it |
| `folder` | The `Supervisor`, which has a served flow for each flow file of a folder |
| `reporting`, `metrics` | What it says of them: in the log, to `status`, and to Prometheus |
| `files`, `poller` | Notice changes to files, and to the store |
"""

"""The dashboard's first page: the cycles, with the columns that tell them apart.

MLflow keeps its choice of view in the browser alone, and starts on its GenAI pages, which list no runs.
"""

import json

_COLUMNS = ("tags.`outcome`", "metrics.`utility/blue`", "metrics.`utility/green`", "metrics.`brier/green`")
# MLflow folds a description away after 150 pixels, and a cycle's is its whole review. No assistant is served.
_STYLE = """
div:has(> [data-testid=truncation-gradient]) { max-height: none !important }
[data-testid=truncation-gradient], #root [data-testid=show-comment-toggle] { display: none !important }
button[data-assistant-ui] { display: none !important }
img[src*="path=charts/"] { width: max(280px, 32%); margin: 14px 0.5% 4px 0; vertical-align: top }
div:has(> p > img[src*="path=charts/"]) :is(h3, table) { margin: 14px 0; text-align: left }
div:has(> p > img[src*="path=charts/"]) :is(th, td) { padding: 2px 18px 2px 0; border-top: 1px solid #8883 }
"""
# Its editor has a CDN for a default, and an answer in a table may name an image anywhere.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:"


def cycles_page(experiment: str | None) -> str:
    page = f"experiments/{experiment}/runs" if experiment else "experiments"
    return f"#/{page}?workflowType=machine_learning"


def with_first_view(index: str, experiment: str | None) -> str:
    """MLflow's page, with defaults for a browser that has none. What a user has chosen since is kept."""
    defaults = {
        "mlflow.workflowType_v1": "machine_learning",
        "mlflow.assistant.fab.autoOpenedOnFirstLoad_v1": True,
        f'MLflowLocalStorage-1.1-ExperimentPage-["{experiment}"]-ReactComponentState': {
            "selectedColumns": _COLUMNS,
            "columnOrder": _COLUMNS,
        },
    }
    script = (
        f"for (const [key, value] of Object.entries({json.dumps(defaults)}))"
        "  if (!localStorage.getItem(key)) localStorage.setItem(key, JSON.stringify(value));"
        f"if (!location.hash) history.replaceState(null, '', {json.dumps(cycles_page(experiment))});"
    )
    policy = f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    return index.replace("</head>", f"{policy}<script>{script}</script><style>{_STYLE}</style></head>", 1)

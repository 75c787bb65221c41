"""`ntbench models`."""

import ntbench
from ntbench.cli.options import JsonOption, PluginsOption
from ntbench.cli.output import print_json, print_table, redirect_stdout_to_stderr


def run_models_command(plugins: PluginsOption = None, as_json: JsonOption = False) -> None:
    """List the models with their baselines and citations."""
    from ntbench.models.plugins.plugin_files import load_plugin

    with redirect_stdout_to_stderr():
        for plugin_path in plugins or []:
            load_plugin(plugin_path)
        models = ntbench.list_models()
    if as_json:
        print_json([{"name": model.name, "baseline": model.baseline, "citation": model.citation} for model in models])
    else:
        rows = [[model.name, model.baseline or "-", model.citation] for model in models]
        print_table(["Name", "Baseline", "Citation"], rows)

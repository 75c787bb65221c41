"""`ntbench trees`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ntbench
from ntbench.cli.options import DATA_HELP, JsonOption, add_options, declare_load_options
from ntbench.cli.output import print_json, print_table


@add_options(declare_load_options)
def run_trees_command(
    data: Annotated[str, Argument(metavar="DATA", help=DATA_HELP)],
    depth: Annotated[int, Option(metavar="N", help="The height of the trees.")] = 4,
    k: Annotated[str, Option("--k", metavar="N|full", help="The redundancy. `full` prunes nothing.")] = "1",
    merge: Annotated[
        str, Option(metavar="label|vertex", help="Merge subtrees with equal labels, or only with equal vertices.")
    ] = "label",
    closure_labels: Annotated[
        bool, Option("--closure-labels", help="Add to each node's label where paths from the root meet.")
    ] = False,
    max_dag_size: Annotated[
        int | None, Option(metavar="N", help="The maximum of nodes plus edges. Default: 50 million.")
    ] = None,
    drawing_path: Annotated[
        Path | None, Option("--draw", metavar="FILE", help="Draw one graph's trees as SVG, PDF or PNG.")
    ] = None,
    graph: Annotated[int, Option(metavar="N", help="The index of the graph to draw, from 0.")] = 0,
    vertex: Annotated[int, Option(metavar="N", help="The index of the drawn trees' root vertex, from 0.")] = 0,
    as_json: JsonOption = False,
    **load_options: Any,
) -> None:
    """Print the size of the DAG, and optionally draw the trees."""
    from ntbench.trees.build import load_kernels
    from ntbench.utils.progress import ProgressBar, print_notice

    graphs = ntbench.load_dataset(data, **load_options)
    dag_params: dict[str, Any] = {"depth": depth, "k": k, "merge": merge, "closure_labels": closure_labels}
    if max_dag_size is not None:
        dag_params["max_dag_size"] = max_dag_size
    if drawing_path:
        ntbench.draw_trees(graphs, drawing_path, graph=graph, vertex=vertex, **dag_params)
        print_notice(f"Drew graph {graph}, vertex {vertex}: {drawing_path}")

    # The reported time must not include loading or compiling the Numba kernels.
    load_kernels(closure_labels=closure_labels)
    with ProgressBar(graphs.name, graphs.num_vertices) as progress_bar:
        start_time = time.perf_counter()
        dag = ntbench.build_dag(graphs, on_progress=progress_bar.advance, **dag_params)
        seconds = time.perf_counter() - start_time

    graph_count = len(graphs)
    if as_json:
        config = dag.config.model_dump(include={"depth", "k", "merge", "closure_labels"})
        counts = {"graphs": graph_count, "nodes": dag.num_nodes, "edges": dag.num_edges}
        print_json({"dataset": graphs.name, **config, **counts, "seconds": seconds})
        return
    trees = f"depth {depth}, k={k}, closure labels" if closure_labels else f"depth {depth}, k={k}"
    print(f"{graphs.name}: {graph_count:,} graphs, {trees}, merged by {merge} in {seconds:.3f} s\n")
    rows = [
        ["Nodes", dag.num_nodes, f"{dag.num_nodes / graph_count:.1f}"],
        ["Edges", dag.num_edges, f"{dag.num_edges / graph_count:.1f}"],
    ]
    print_table(["DAG", "Total", "Per graph"], rows)

# The public API. `lazy_loader` reads this file at run time, and type checkers and editors read it too.
from .data.catalog.cards import list_datasets as list_datasets
from .data.catalog.loader import load_dataset as load_dataset
from .data.converters.networkx import from_networkx as from_networkx
from .data.converters.smiles import from_smiles as from_smiles
from .data.converters.tensors import from_dgl as from_dgl
from .data.converters.tensors import from_pyg as from_pyg
from .data.graphs.encoding import Encoding as Encoding
from .data.graphs.graphset import GraphSet as GraphSet
from .data.tasks.epoch import Epoch as Epoch
from .errors import NtbenchError as NtbenchError
from .models.builtin.dag_mlp import DagMLP as DagMLP
from .models.core.model import Fitted as Fitted
from .models.core.model import Model as Model
from .models.core.params import ModelParams as ModelParams
from .models.plugins.registration import register_backbone as register_backbone
from .models.plugins.registration import register_model as register_model
from .models.plugins.registry import list_models as list_models
from .report.tree_drawing import draw_trees as draw_trees
from .trees.build import build_dag as build_dag
from .workflows.benchmark import train as train
from .workflows.benchmark import tune as tune
from .workflows.check import check_backbone as check_backbone
from .workflows.check import check_model as check_model
from .workflows.describe import describe as describe
from .workflows.expressivity import measure_expressivity as measure_expressivity
from .workflows.list_experiments import list_experiments as list_experiments
from .workflows.predict import predict as predict
from .workflows.propagation import measure_propagation as measure_propagation
from .workflows.report import write_report as write_report
from .workflows.reproduce import reproduce as reproduce
from .workflows.summarize import summarize_experiments as summarize_experiments

__version__: str

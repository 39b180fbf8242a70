"""Models by name."""

import hashlib
import marshal
from contextlib import suppress
from pkgutil import resolve_name
from types import FunctionType

from stgraph.errors import StgraphError, nearest
from stgraph.models.model import Model

MODELS = {
    "last": "naive:Last",
    "ha": "naive:HistoricalAverage",
    "hi": "naive:HistoricalInertia",
    "ridge": "ridge:Ridge",
    "var": "var:VAR",
    "lightgbm": "boosting:LightGBM",
    "lstm": "recurrent:LSTM",
    "gru": "recurrent:GRU",
    "mlp": "mlp:MLP",
    "narx": "narx:NARX",
    "rnn": "recurrent:RNN",
    "cnn": "cnn:CNN",
    "lstm-dnn": "lstm_dnn:LSTMDNN",
    "lstm-qdi": "lstm_qdi:LSTMQDI",
    "dlinear": "dlinear:DLinear",
    "transformer": "transformer:Transformer",
    "itransformer": "itransformer:ITransformer",
    "dgcrn": "dgcrn:DGCRN",
    "tggc": "tggc:TGGC",
    "dst-sgnn": "dst_sgnn:DSTSGNN",
    "agcrn": "agcrn:AGCRN",
    "gwnet": "gwnet:GraphWaveNet",
    "promix": "promix:ProMix",
    "lagnet": "lagnet:LagNet",
    "gnar": "gnar:GNAR",
    "mpnn": "mpnn:MPNN",
    "chronos": "chronos:Chronos",
    "pygt-dcrnn": "temporal_cells:DCRNN",
    "pygt-gconv-gru": "temporal_cells:GConvGRU",
    "pygt-gconv-lstm": "temporal_cells:GConvLSTM",
    "pygt-gc-lstm": "temporal_cells:GCLSTM",
    "pygt-tgcn": "temporal_cells:TGCN",
}
_given: dict[str, type[Model]] = {}  # classes that were passed in and that no import finds, as from inside a function


def model_class(name: str) -> type[Model]:
    """A built-in model, or one of the user's own as `package.module:Class`."""
    if name in MODELS:
        return resolve_name(f"stgraph.models.{MODELS[name]}")
    if name in _given:
        return _given[name]
    if ":" not in name:
        raise StgraphError(f"there is no model {name!r}; {nearest(name, [*MODELS, 'auto'])}")
    try:
        found = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        if name.startswith("__main__:"):
            raise StgraphError(
                f"the class {name.partition(':')[2]} of a notebook or script is not defined here, and a saved model "
                "holds no code; in Python, define or import it first; for the command, train it from a module"
            ) from None
        raise StgraphError(f"cannot import the model {name!r}: {error}; is its folder on PYTHONPATH?") from None
    if not (isinstance(found, type) and issubclass(found, Model)):
        raise StgraphError(f"{name} is not a subclass of stgraph.Model")
    return found


def model_name(model: object) -> str:
    """For a class, the name under which `model_class` finds it from now on, and under which it is saved."""
    if isinstance(model, str):
        return model
    if isinstance(model, Model):
        raise StgraphError(f"pass the class {type(model).__name__} itself; it is built once the graph is known")
    if not (isinstance(model, type) and issubclass(model, Model)):
        given = model.__name__ if isinstance(model, type) else f"a {type(model).__name__} object"
        raise StgraphError(f"a model is a name or a subclass of stgraph.Model, not {given}")
    name = f"{model.__module__}:{model.__qualname__.rpartition('<locals>.')[2]}"
    _given[name] = model
    with suppress(ImportError, AttributeError, ValueError):
        if resolve_name(name) is model:
            del _given[name]
    return next((short for short, place in MODELS.items() if name == f"stgraph.models.{place}"), name)


def code_digest(kind: type[Model]) -> str:
    """Changes when the methods of a user's class do, so that an edited class never resumes its earlier training."""
    own = [base for base in kind.__mro__ if not base.__module__.startswith(("stgraph.", "torch."))]
    methods = [each for base in own for _, each in sorted(vars(base).items()) if isinstance(each, FunctionType)]
    # Later versions of `marshal` also write down which objects happen to be shared.
    return hashlib.sha256(marshal.dumps([each.__code__ for each in methods], 2)).hexdigest()

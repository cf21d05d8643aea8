from .errors import ConvergenceError as ConvergenceError
from .errors import GmodelError as GmodelError
from .errors import InputError as InputError
from .errors import MissingValuesWarning as MissingValuesWarning

"""`nvhcf inspect`"""

from nvhcf.cli.console import show
from nvhcf.cli.options import DataOptions, with_data_options


@with_data_options
def inspect(data: DataOptions) -> None:
    """Show how the tables are read, without training."""
    show(str(data.read(data.settings()).report))

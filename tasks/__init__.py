"""Every kind, by name. Each service's package is imported when one of its kinds is first asked for."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reconciler.tasks.autoscaling import *  # noqa: F403
    from reconciler.tasks.cloudformation import *  # noqa: F403
    from reconciler.tasks.consul import *  # noqa: F403
    from reconciler.tasks.ec2 import *  # noqa: F403
    from reconciler.tasks.elb import *  # noqa: F403
    from reconciler.tasks.events import *  # noqa: F403
    from reconciler.tasks.iam import *  # noqa: F403
    from reconciler.tasks.route53 import *  # noqa: F403
    from reconciler.tasks.s3 import *  # noqa: F403
    from reconciler.tasks.sqs import *  # noqa: F403
    from reconciler.tasks.vpc import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        from reconciler.engine.registry import exported

        # Lower-case names are submodules, which the import system asks for here before it loads them.
        for member_name, member in exported() if name[0].isupper() else ():
            if member_name == name:
                return member
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

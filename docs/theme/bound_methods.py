"""Show a function that is bound in a class, as by `infer = functionals.infer`, as its method."""

import copy

import griffe


class BoundMethods(griffe.Extension):
    def on_package(self, *, pkg, **_):
        self._bind(pkg)

    def _bind(self, parent):
        for name, member in list(parent.members.items()):
            if member.is_alias:
                continue
            if member.is_module or member.is_class:
                self._bind(member)
            elif parent.is_class and member.is_attribute and (function := _bound(member)):
                method = copy.copy(function)
                method.name, method.lineno = name, member.lineno
                method.parameters = griffe.Parameters(*list(function.parameters)[1:])
                parent.set_member(name, method)


def _bound(attribute):
    """The function that the attribute's value names in its module, if it names one."""
    if not isinstance(attribute.value, griffe.ExprName | griffe.ExprAttribute):
        return None
    try:
        target = attribute.module[str(attribute.value)]
        target = target.final_target if target.is_alias else target
    except (KeyError, griffe.AliasResolutionError):
        return None
    return target if target.is_function else None

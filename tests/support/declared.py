import semel


def action_named(app, name):
    """For a test that is handed an app, and not the actions that it declares."""
    return semel.Action(app._binding, app._registry.require(name))

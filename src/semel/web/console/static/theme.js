// Apart from the modules, because it must run before the first paint.
document.documentElement.dataset.theme = localStorage.getItem("semel-theme") ?? "";

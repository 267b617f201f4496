// This is not a module like the others, because it must run before the first paint.
document.documentElement.dataset.theme = localStorage.getItem("semel-theme") ?? "";

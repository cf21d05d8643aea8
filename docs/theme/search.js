// The search reads a leading dash as "not", so drop those of an option such as --cuts.
document.querySelector(".md-search__input")?.addEventListener("input", ({ target }) => {
  const query = target.value.replace(/(^|\s)--(?=\w)/g, "$1");
  if (query !== target.value) target.value = query;
});

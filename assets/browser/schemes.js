// Runs before any script of a page in the agent's browser. Chromium would hand an address such as mailto: to another program.
(() => {
  const isWeb = (url) => /^(https?|about|blob|javascript):/.test(url);
  const open = window.open;
  window.navigation?.addEventListener("navigate", (event) => isWeb(event.destination.url) || event.preventDefault());
  window.open = (url, ...rest) => (!url || isWeb(new URL(url, document.baseURI).href) ? open(url, ...rest) : null);
  const check = (event) => {
    const link = event.composedPath().find((node) => node instanceof HTMLAnchorElement);
    if (link?.href && !isWeb(link.href)) event.preventDefault();
  };
  window.addEventListener("click", check, true);
})();

// Runs before any script of a page in the agent's browser. It closes ways out that the proxy and the approvals do not see.
(() => {
  // Playwright cannot hold back what a shared worker posts, or a page that is being left.
  delete window.SharedWorker;
  delete window.fetchLater;
  navigator.sendBeacon = () => false;
  for (const type of ["pagehide", "unload", "visibilitychange"]) window.addEventListener(type, (event) => event.stopImmediatePropagation(), true);
  // Chromium would hand an address such as mailto: to another program.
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

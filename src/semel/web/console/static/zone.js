// The server writes times in the reader's zone, which it learns from this cookie.
import { on } from "./server.js";

function tellZone() {
  const own = `${Intl.DateTimeFormat().resolvedOptions().timeZone}|${-new Date().getTimezoneOffset()}`;
  const zone = localStorage.getItem("semel-utc") ? "UTC|0" : own;
  const isNews = !document.cookie.split("; ").includes(`semel_zone=${zone}`);
  document.cookie = `semel_zone=${zone}; path=/; max-age=31536000; samesite=lax`;
  return isNews;
}

export const zoneIsNews = tellZone();

on("click", "[data-zone-switch]", () => {
  localStorage.setItem("semel-utc", localStorage.getItem("semel-utc") ? "" : "yes");
  tellZone();
  location.reload();
});

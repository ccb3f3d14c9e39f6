// A browser sends nothing of an address from its "#" on, so a pasted token with one goes through the form.
"use strict";

const pasted = location.href.match(/^[^#]*?[?&]token=(.*#.*)/);
if (pasted) {
  const form = document.forms[0];
  history.replaceState(null, "", form.action);
  form.token.value = pasted[1];
  form.submit();
}

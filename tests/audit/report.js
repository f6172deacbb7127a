// Appended to a report, it uses the page as a person would and leaves what it saw in the body's data-seen.
"use strict";

function drive({ search, partition, clickAt, slideTo }) {
  const seen = { errors: [], opening: document.getElementById("cause").innerText };
  addEventListener("error", (error) => seen.errors.push(error.message));
  const type = (input, value) => {
    input.value = value;
    input.dispatchEvent(new Event("input"));
  };
  const share = (time) => (time - view[0]) / (view[1] - view[0]);

  document.querySelector("#incidents button").click();
  seen.incident = document.getElementById("cause").innerText;
  type(document.getElementById("search"), search);
  const row = [...document.querySelectorAll(".row.partition")].find((row) => row.innerText.trim() === partition);
  const box = row.lastChild.getBoundingClientRect();
  const pointer = { bubbles: true, clientX: box.left + share(clickAt) * box.width, clientY: box.top + 5 };
  seen.colour = [...row.lastChild.getContext("2d").getImageData(share(clickAt) * row.lastChild.width, 2, 1, 1).data];
  row.lastChild.dispatchEvent(new PointerEvent("pointerdown", pointer));
  row.lastChild.dispatchEvent(new PointerEvent("pointerup", pointer));
  seen.cause = document.getElementById("cause").innerText;

  seen.layouts = slideTo.map((time) => {
    type(document.getElementById("slider"), time - view[0]);
    return document.getElementById("layout").innerText;
  });
  type(document.getElementById("search"), "");
  document.getElementById("whole").click();
  seen.text = document.body.innerText;
  seen.elements = document.querySelectorAll("*").length;
  seen.images = document.images.length;
  seen.requests = performance.getEntriesByType("resource").length;
  const bytes = new TextEncoder().encode(JSON.stringify(seen));
  document.body.dataset.seen = bytes.toBase64();
}

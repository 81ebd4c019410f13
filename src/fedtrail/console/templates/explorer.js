// Shows a step's or a member's facts, and highlights what it reached.
// Members choose their own names, so every value is set as text.
"use strict";
(() => {
  const section = document.getElementById("lineage");
  if (!section) return;
  const panel = document.getElementById("detail");
  const data = JSON.parse(document.getElementById("data").textContent);
  const steps = new Map(data.steps.map((step) => [step.record, step]));
  const marks = section.querySelectorAll("[data-step], [data-edge]");

  const element = (tag, ...children) => {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  };
  const button = (text, name, value) => {
    const made = element("button", text);
    made.dataset[name] = value;
    return made;
  };
  const weight = (value) => (value == null ? null : value.toFixed(4));
  const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

  // Steps come in the order of the record, after all that they were made from.
  function reach(isSource) {
    const reached = new Set();
    for (const step of data.steps) {
      if (isSource(step) || step.from.some((index) => reached.has(index))) reached.add(step.record);
    }
    return reached;
  }

  function highlight(reached, chosen) {
    section.classList.toggle("tracing", chosen !== null);
    for (const mark of section.querySelectorAll(".chosen")) mark.classList.remove("chosen");
    if (chosen) for (const mark of section.querySelectorAll(chosen)) mark.classList.add("chosen");
    for (const mark of marks) {
      mark.classList.toggle("reached", reached.has(Number(mark.dataset.step ?? mark.dataset.edge)));
    }
    panel.hidden = chosen === null;
  }

  function summary(reached, own) {
    const count = (kind) => [...reached].filter((i) => i !== own && steps.get(i).kind === kind).length;
    const found = `${counted(count("global_model"), "global model")} and ${counted(count("publish"), "release")}`;
    if (data.model === null) return `It reached ${found} on this page.`;
    if (own === data.model) return "This is the audited model.";
    return `It reached ${found} on this page. The audited model is ${reached.has(data.model) ? "" : "not "}reached.`;
  }

  function fill(title, facts, ...rest) {
    const rows = Object.entries(facts)
      .filter(([, value]) => value != null)
      .map(([name, value]) => element("div", element("dt", name), element("dd", value)));
    const heading = element("h3", element("bdi", title), button("Close", "close", ""));
    panel.replaceChildren(heading, element("dl", ...rows), ...rest);
    panel.scrollTop = 0;
  }

  function showStep(index) {
    const step = steps.get(index);
    const reached = reach((other) => other === step);
    const code = (text) => text && element("code", text);
    const isInput = step.verdict != null;
    const links = step.links.map((i) => {
      const other = steps.get(i);
      return button(step.kind !== "publish" && other.verdict && other.round === step.round ? other.author : other.title, "show", i);
    });
    fill(
      step.title[0].toUpperCase() + step.title.slice(1),
      {
        "Signed by": step.author,
        Address: code(step.signer),
        Verdict: (step.verdict ?? step.outcome)?.replaceAll("_", " "),
        Weight: isInput ? `${weight(step.weight)} in its fusion, ${weight(step.in_model ?? 0)} in the model` : null,
        Recalled: step.recalled,
        Record: `${step.record}, at ${step.time ?? "an impossible time"}`,
        "Transaction (unverified)": code(step.transaction),
        CID: code(step.cid),
        Digest: code(step.digest),
      },
      ...step.remarks.map((remark) => element("p", element("b", remark))),
      element("p", summary(reached, index)),
      ...(links.length ? [element("p", "Made from", ...links)] : []),
    );
    highlight(reached, `.node[data-step="${index}"]`);
  }

  function showMember(id) {
    const member = data.members[id];
    const reached = reach((step) => step.makers.includes(id));
    const took = member.used != null;
    fill(
      member.name,
      {
        Address: member.address && element("code", member.address),
        Inputs: took ? `${member.used} used (${member.bounded} bounded), ${member.rejected} rejected, ${member.lost} lost` : null,
        "Total weight": took ? `${weight(member.weight)}, or ${(100 * member.share).toFixed(1)}% of all` : null,
        Declared: member.declared_weight ? `${weight(member.declared_weight)} in declared parents` : null,
        Clustering: member.clustering_weight ? `${weight(member.clustering_weight)} of the tracks` : null,
      },
      element("p", summary(reached, null)),
    );
    highlight(reached, `[data-member="${id}"]`);
  }

  function act(event) {
    const target = event.target.closest("[data-step], [data-show], [data-member], [data-close]");
    if (!target) return;
    const { step, show, member } = target.dataset;
    if (member) showMember(Number(member));
    else if (step ?? show) showStep(Number(step ?? show));
    else highlight(new Set(), null);
    if (show) section.querySelector(".node.chosen")?.scrollIntoView({ block: "center", inline: "center" });
  }

  document.addEventListener("click", act);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") highlight(new Set(), null);
    else if (event.key === "Enter" && event.target.matches(".node")) act(event);
  });
  for (const node of section.querySelectorAll(".node")) {
    const title = document.createElementNS(node.namespaceURI, "title");
    title.textContent = steps.get(Number(node.dataset.step)).title;
    node.append(title);
  }
})();

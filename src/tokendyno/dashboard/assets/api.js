// Gets the API's answers: from the server or, in a report, from the copies that the file holds.

const embedded = JSON.parse(document.getElementById("answers")?.textContent ?? "null");
const FRESH_FOR_MS = 10_000;
const recent = new Map();

export const offline = Boolean(embedded);

export const overview = () => ask("overview");
export const curves = (model, workload, date) => ask("curves", { model, workload, date });
export const history = (model, workload, series) => ask("history", { model, workload, series });
export const runs = () => ask("runs");
export const run = (id) => ask("run", { id });
export const overlay = (run) => ask("overlay", { run });
export const overlayCurves = (run, model, workload) =>
  ask("overlay/curves", { run, model, workload });
export const evals = () => ask("evals");
export const measurement = (id) => ask("measurement", { id });

async function ask(name, query = {}) {
  if (embedded) return held(name, query);
  const url = `api/${name}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value))}`;
  if (!(recent.get(url)?.until > Date.now())) {
    recent.set(url, { answer: await fetched(url), until: Date.now() + FRESH_FOR_MS });
  }
  return recent.get(url).answer;
}

function held(name, query) {
  const { answers, curves } = embedded;
  const question = [name, ...Object.values(query)].join("\n");
  // As on the command line, the start of an id will do.
  const named = query.id ?? query.run;
  const longer = named ? Object.keys(answers).filter((key) => key.startsWith(question)) : [];
  const answer = answers[question] ?? (longer.length === 1 && answers[longer[0]]);
  if (answer)
    return answer.curves ? { ...answer, curves: answer.curves.map((n) => curves[n]) } : answer;
  const asked = Object.values(query).join(" ").trim();
  throw new Error(
    `This report does not hold "${asked}". "tokendyno serve" shows all that is stored.`,
  );
}

async function fetched(url) {
  const response = await fetch(url).catch(() => {
    throw new Error('The server does not answer. Start it again with "tokendyno serve".');
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server answered ${response.status}.`);
}

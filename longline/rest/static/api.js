// Calls to the service. Paths are relative, so that a proxy may put it under a prefix.

const TIMEOUT_MS = 30_000;

export class Refusal extends Error {
  constructor(status, { message, cause }) {
    super(cause ? `${message} ${cause}` : message);
    this.status = status;
  }
}

export function setToken(token) {
  sessionStorage.setItem("token", token);
}

/** Move a token from the address to this tab's storage, where it is not shown or bookmarked. */
export function adoptToken() {
  const given = location.hash.match(/^#token=([!-~]+)$/);
  if (given) {
    setToken(given[1]);
    history.replaceState(null, "", location.pathname);
  }
}

/** GET, or POST if there is a body. Resolves to the answer's `data`. */
export async function call(path, body) {
  const token = sessionStorage.getItem("token");
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const { data, error } = await response.json();
  if (error) throw new Refusal(response.status, error);
  if (data?.action === "rejected") throw new Refusal(400, { message: data.error });
  return data;
}

export function explain(error) {
  return error instanceof Refusal ? error.message : "The REST service does not answer.";
}

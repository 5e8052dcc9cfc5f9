// The connection to the service: urql for requests, and graphql-ws for subscriptions.
import type { TypedDocumentNode } from "@graphql-typed-document-node/core";
import { type AnyVariables, Client, type CombinedError, fetchExchange } from "@urql/core";
import { type Client as Socket, createClient } from "graphql-ws";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Me } from "./generated";

declare const LOANS_URL: string;

export type Session = { officer: string; client: Client; socket: Socket };

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  const session = useContext(SessionContext);
  if (!session) throw new Error("nobody is signed in");
  return session;
}

/** A URL that the service has given may be relative to it. */
export function serviceUrl(url: string): URL {
  return new URL(url, LOANS_URL);
}

export function describe(error: CombinedError): string {
  return error.graphQLErrors[0]?.message ?? `the service at ${LOANS_URL} cannot be reached, or does not allow this page's origin`;
}

// ANCHOR: connect
export async function signIn(token: string): Promise<Session> {
  const headers = { authorization: `Bearer ${token}` };
  const client = new Client({ url: `${LOANS_URL}/graphql`, exchanges: [fetchExchange], fetchOptions: { headers } });
  const { data, error } = await client.query(Me, {});
  if (!data) throw new Error(error && describe(error));
  if (!data.me.scopes.includes("officer")) throw new Error(`${data.me.id} is no officer`);
  const socket = createClient({ url: `${LOANS_URL.replace(/^http/, "ws")}/graphql/ws`, connectionParams: headers, retryAttempts: 0 });
  return { officer: data.me.id, client, socket };
}
// ANCHOR_END: connect

type Outcome = { sent?: { refusal?: { message: string } | null } | null };

/** Sends a mutation, and gives the reason if it was not carried out. */
export async function send<V extends AnyVariables>(
  { client }: Session,
  mutation: TypedDocumentNode<Outcome, V>,
  variables: NoInfer<V>,
): Promise<string | undefined> {
  const { data, error } = await client.mutation(mutation, variables);
  return error ? describe(error) : data?.sent?.refusal?.message;
}

// All that the page asks of the service. graphql-codegen gives each operation its types.
import { graphql } from "./gql";

export const Me = graphql(`
  query Me { me { id scopes } }
`);

export const Applications = graphql(`
  subscription Applications(
    $where: ApplicationsFilter, $search: String, $orderBy: ApplicationsOrder, $first: Int, $after: String, $last: Int, $before: String
  ) {
    list: applications(where: $where, search: $search, orderBy: $orderBy, first: $first, after: $after, last: $last, before: $before) {
      kind
      key
      entries { key cursor row { applicant euros submitted status officer } }
      pageInfo { hasPreviousPage hasNextPage startCursor endCursor }
      total { count isExact }
      state
    }
  }
`);

export const Application = graphql(`
  subscription Application($id: ID!) {
    list: applications(keys: [$id]) {
      kind
      key
      entries {
        key
        cursor
        row { applicant euros submitted status officer }
        offers { entries { key row { sent by } } }
      }
    }
  }
`);

export const Verdict = graphql(`
  fragment Verdict on Action { allowed refusal { message } }
`);

export const Actions = graphql(`
  subscription Actions($id: ID!) {
    loanActions(id: $id) {
      claim { ...Verdict } sendOffer { ...Verdict } approve { ...Verdict } decline { ...Verdict } cancel { ...Verdict }
    }
  }
`);

export const Events = graphql(`
  subscription Events($id: ID!) {
    loanEvents(id: $id) {
      version
      time
      event { submitted { euros } claimed recorded offerSent { by } approved { euros } activated { payment } declined cancelled lapsed }
    }
  }
`);

export const Submit = graphql(`
  mutation Submit($id: ID!, $input: SubmitInput!, $key: String) {
    sent: submit(id: $id, input: $input, idempotencyKey: $key) { refusal { message } }
  }
`);

export const Claim = graphql(`
  mutation Claim($id: String!, $key: String) { sent: claim(input: $id, idempotencyKey: $key) { refusal { message } } }
`);

export const SendOffer = graphql(`
  mutation SendOffer($id: ID!, $key: String) { sent: sendOffer(id: $id, idempotencyKey: $key) { refusal { message } } }
`);

export const Approve = graphql(`
  mutation Approve($id: ID!, $key: String) { sent: approve(id: $id, idempotencyKey: $key) { refusal { message } } }
`);

export const Decline = graphql(`
  mutation Decline($id: ID!, $key: String) { sent: decline(id: $id, input: BY_OFFICER, idempotencyKey: $key) { refusal { message } } }
`);

export const Cancel = graphql(`
  mutation Cancel($id: ID!, $key: String) { sent: cancel(id: $id, idempotencyKey: $key) { refusal { message } } }
`);

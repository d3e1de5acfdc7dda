# Submit a job over STOMP with Net::Stomp, and print Warren's reply. It needs no database access.
use strict;
use warnings;
use JSON::PP;
use Net::Stomp;

my ( $user, $password, $host, $port ) = $ENV{WARREN_STOMP_URL} =~ m{//(.*):(.*)@(.*):(\d+)};
my $stomp = Net::Stomp->new( { hostname => $host, port => $port } );
$stomp->connect( { login => $user, passcode => $password } );

$stomp->send(
    {
        destination       => '/amq/queue/' . ( $ENV{WARREN_NAMESPACE} || 'warren' ) . '.submit',
        persistent        => 'true',
        'amqp-message-id' => join( '-', time, $$, rand ),
        'reply-to'        => '/temp-queue/replies',
        body              => encode_json( { kind => 'greet', args => 'Perl', key => 'record:42' } ),
    }
);
print decode_json( $stomp->receive_frame( { timeout => 30 } )->body )->{id}, "\n";
$stomp->disconnect;

use strict;
use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalPort => 80, Listen => 5) or die $!;
while (my $client = $server->accept) {
    my (undef, $path) = split ' ', <$client>;
    open my $file, '<', ".$path" or die $!;
    print {$client} readline $file;
}
